"""Run methods side by side, and say what differs between them. It takes models, never checkpoints."""
