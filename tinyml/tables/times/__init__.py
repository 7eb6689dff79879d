"""From the cells that give a row's time to an instant."""
