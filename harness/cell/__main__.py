"""A cell's entry point."""

import asyncio
import gc

from harness.cell.driver import main

# Most of a short cell is imports, which make many objects and little garbage.
gc.set_threshold(100_000, 20, 100)
asyncio.run(main())
