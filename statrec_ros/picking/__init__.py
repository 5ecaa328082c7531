"""What a gripper needs to know of posed parts: what hides and covers them, and free grasps."""
