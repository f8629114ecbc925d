"""Starts the driver. This is a cell's entry point."""

import asyncio
import gc

# A cell's start is mostly imports, whose objects all stay. At Python's 700 the collector keeps going through them.
gc.set_threshold(50_000)

from harness.cell.driver import main  # noqa: E402

asyncio.run(main())
