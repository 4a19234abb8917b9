//! Kubernetes manifests as spanned trees: finds their images, and splices in digests.

mod declared;
mod image;
pub mod live;
mod object;
mod places;
mod read;
mod scope;
mod splice;

pub use image::{Image, Role, is_placeholder};
pub use object::Object;
pub use read::{RENDER_CHART, objects};
pub use scope::Scope;
pub use splice::{Field, Splice};
