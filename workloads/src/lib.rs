//! Kubernetes manifests as spanned trees: finds their images, and splices in digests.

mod declared;
mod image;
mod injectors;
mod known;
pub mod live;
mod object;
mod openshift;
mod overlooked;
mod places;
mod read;
mod scope;
mod splice;

pub use image::{Image, Role, is_placeholder};
pub use injectors::Injector;
pub use known::known_places;
pub use object::Object;
pub use overlooked::{Overlooked, Reason};
pub use read::{RENDER_CHART, objects};
pub use scope::Scope;
pub use splice::{Field, Splice};
