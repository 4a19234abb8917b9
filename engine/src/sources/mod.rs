//! What a Target deploys, and where in the repository each pin goes.
