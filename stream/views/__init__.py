"""What people look at: a worker's HTTP port, the live page and the reports."""
