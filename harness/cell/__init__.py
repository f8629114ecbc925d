"""What runs inside a cell around Conch: the driver, the person played by code, the tap and the relay."""
