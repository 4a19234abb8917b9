//! Images in places that are not a Pod's containers.
