//! Turns other tools' image policies into Preclear's.
