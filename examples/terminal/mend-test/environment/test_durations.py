import unittest

from durations import to_seconds


class Durations(unittest.TestCase):
    def test_hours_and_minutes(self):
        self.assertEqual(to_seconds("1h30m"), 5400)
