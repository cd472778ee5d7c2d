"""What a long-running command needs: an HTTP port, supervised threads and their health."""
