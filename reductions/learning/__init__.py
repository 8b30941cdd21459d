"""Learning from samples: the learners' interface, and the one episode loop."""
