"""Rep-UCB: representation learning with an elliptical bonus."""

API = 1
