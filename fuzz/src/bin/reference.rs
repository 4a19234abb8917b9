//! An image reference that is accepted means the same when it is printed and read again.
#![no_main]

use preclear_model::image::Reference;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(reference) = text.parse::<Reference>() {
        let normal = reference.normal();
        assert_eq!(normal.to_string().parse::<Reference>().ok(), Some(normal));
    }
});
