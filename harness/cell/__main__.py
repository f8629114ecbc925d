"""Starts the driver. This is a cell's entry point."""

import asyncio

from harness.cell.driver import main

asyncio.run(main())
