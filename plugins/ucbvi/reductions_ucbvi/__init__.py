"""UCB-VI, with Hoeffding and Bernstein bonuses."""

API = 1
