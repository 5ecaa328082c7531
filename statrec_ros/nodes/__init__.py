"""The only code that imports rclpy. It converts and schedules, nothing more."""
