"""`aiconform history`: reads many reports, and renders one page of how they changed over time."""
