QUESTION = "Read locker.txt, and tell me the locker's number and its code."
