"""From charts to incidents: when one begins, turns critical and ends, and what its alerts say."""
