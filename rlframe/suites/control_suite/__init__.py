"""The DeepMind Control Suite, from pixels or from states."""
