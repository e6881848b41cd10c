"""Records, checks or times the process that it runs in. The tools ask for that through a Plan."""
