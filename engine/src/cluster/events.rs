//! Reads the images that a cluster has refused to a controller, which leaves an Event with our message.

use preclear_model::image::Reference;

use regex::regex;

use super::kubectl::Cluster;
use crate::Result;

impl Cluster {
    /// Each with its namespace. Anyone who can create an Event there can have written it.
    pub(crate) fn refused_images(&self) -> Result<Vec<(String, Reference)>> {
        let mut refused = Vec::new();
        self.read("events", |event| {
            let fields = event.to_json();
            let message = fields["message"].as_str().unwrap_or_default();
            if message.contains("ValidatingAdmissionPolicy 'preclear-") {
                let namespace = event.namespace().unwrap_or("default");
                for refusal in
                    regex!(r#"(?:container|volume) "[^"]*": (\S+) "#).captures_iter(message)
                {
                    refused.extend(
                        refusal[1]
                            .parse()
                            .ok()
                            .map(|image| (namespace.to_owned(), image)),
                    );
                }
            }
            Ok(())
        })?;
        Ok(refused)
    }
}
