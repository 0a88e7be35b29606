"""Files, sockets, MQTT and serial ports to bytes. No parsing."""
