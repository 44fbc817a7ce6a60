"""What runs on the test bed beside the engine: processes, senders and searches for a rate."""
