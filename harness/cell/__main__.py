"""Starts the driver. This is a cell's entry point."""

import asyncio
import gc

# A cell's start is mostly imports, whose objects all stay. The driver turns the collector on once they are done.
gc.disable()

from harness.cell.driver import main  # noqa: E402

asyncio.run(main())
