"""Real processes, threads, sockets and syncs, under the simulator's plays and its judge."""
