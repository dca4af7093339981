"""Routing trips over a timetable: walks, rides and changes, at the least generalised cost."""
