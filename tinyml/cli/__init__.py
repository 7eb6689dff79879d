"""The command line: arguments, reports and exit status. One module for each command."""
