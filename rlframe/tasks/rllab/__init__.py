"""The tasks of rllab (Duan, Chen, Houthooft, Schulman and Abbeel, 2016)."""
