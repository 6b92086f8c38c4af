"""Turns the events that logs have gained into counts of clicks. Each event is screened once, and counted once.

following.py finds the new lines, batch.py the new clicks, and screening.py and bursts.py those to leave out. sums.py
adds the rest to the state, and counting.py makes a click table's parts of that. learner.py takes those steps in turn.
"""
