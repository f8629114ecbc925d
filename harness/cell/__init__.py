"""Runs inside a cell, around Conch: the driver, the scripted person, the approver, the tap and the relay."""
