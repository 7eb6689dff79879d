"""Readings from an MQTT broker, and lines to it as Home Assistant's entities."""
