import unittest

from durations import to_seconds


class Durations(unittest.TestCase):
    def test_durations(self):
        for text, seconds in {"45s": 45, "1h30m": 5400, "100m": 6000, "2h5m9s": 7509}.items():
            self.assertEqual(to_seconds(text), seconds, text)

    def test_other_text(self):
        for text in ("", "soon", "5", "1h and 2m"):
            with self.assertRaises(ValueError, msg=text):
                to_seconds(text)


unittest.main()
