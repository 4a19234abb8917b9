//! OpenVEX, in versions 0.0.1 and 0.2. See OPENVEX-SPEC.md in openvex/spec.

use jiff::Timestamp;
use packageurl::PackageUrl;
use preclear_model::image::{Digest, Reference, Repository};
use preclear_model::policy::predicate;
use serde_json::Value;

use super::{each, time};

/// What a document says of one vulnerability.
pub(crate) struct VexStatement {
    /// The vulnerability's name and its aliases.
    ids: Vec<String>,
    pub(crate) status: String,
    pub(crate) time: Option<Timestamp>,
    /// Never empty.
    products: Vec<Product>,
}

struct Product {
    name: Name,
    /// The package URLs of the parts that it is about. Absent for the whole product.
    subcomponents: Option<Vec<String>>,
}

enum Name {
    /// A statement with no product is about the subject of its attestation.
    Subject,
    /// Any one of these is it, and it is nothing else, whatever it is called.
    Digests(Vec<String>),
    /// Package URLs and image references.
    Identifiers(Vec<String>),
}

/// The package in which a scan found something.
pub(crate) struct Affected<'a> {
    pub(crate) repository: &'a Repository,
    /// The image that was scanned, and the indexes that hold it.
    pub(crate) digests: &'a [&'a Digest],
    pub(crate) package_url: Option<&'a str>,
}

pub(crate) fn is_vex(report: &Value) -> bool {
    report["@context"]
        .as_str()
        .is_some_and(|context| predicate::is(context, predicate::OPENVEX))
}

/// Nothing unless the whole document can be read, since what is missed might withdraw a statement.
pub(crate) fn read(report: &Value) -> Option<Vec<VexStatement>> {
    if !is_vex(report) {
        return None;
    }
    let statements = report["statements"].as_array()?;
    statements
        .iter()
        .map(|statement| VexStatement::read(statement, report))
        .collect()
}

impl VexStatement {
    fn read(statement: &Value, document: &Value) -> Option<Self> {
        let vulnerability = &statement["vulnerability"];
        let name = vulnerability.as_str().or(vulnerability["name"].as_str())?;
        let aliases = each(&vulnerability["aliases"]).filter_map(Value::as_str);
        let mut products = Vec::new();
        for product in list(&statement["products"])? {
            // Version 0.0.1 lists the subcomponents once for all the products.
            let parts = product
                .get("subcomponents")
                .unwrap_or(&statement["subcomponents"]);
            products.push(Product {
                name: Name::of(product),
                subcomponents: subcomponents(list(parts)?),
            });
        }
        if products.is_empty() {
            let subcomponents = subcomponents(list(&statement["subcomponents"])?);
            products.push(Product {
                name: Name::Subject,
                subcomponents,
            });
        }
        let time_in = |field: &Value| field.as_str().and_then(time);
        let own_time = time_in(&statement["timestamp"]).max(time_in(&statement["last_updated"]));
        Some(Self {
            ids: std::iter::once(name)
                .chain(aliases)
                .map(String::from)
                .collect(),
            status: statement["status"].as_str()?.into(),
            time: own_time.or(time_in(&document["timestamp"])),
            products,
        })
    }

    pub(crate) fn clears(&self) -> bool {
        matches!(self.status.as_str(), "not_affected" | "fixed")
    }

    pub(crate) fn ids(&self) -> &[String] {
        &self.ids
    }

    pub(crate) fn is_about(&self, affected: &Affected<'_>) -> bool {
        self.products.iter().any(|product| product.is(affected))
    }
}

impl Product {
    fn is(&self, affected: &Affected<'_>) -> bool {
        let is_package =
            |url: &String| affected.package_url.is_some_and(|found| covers(url, found));
        let is_named = match &self.name {
            Name::Subject => true,
            Name::Digests(named) => affected
                .digests
                .iter()
                .filter_map(|digest| digest.sha256_hex())
                .any(|hex| named.iter().any(|name| name.eq_ignore_ascii_case(hex))),
            Name::Identifiers(names) => names
                .iter()
                .any(|name| is_package(name) || is_repository(name, affected.repository)),
        };
        is_named
            && self
                .subcomponents
                .as_ref()
                .is_none_or(|parts| parts.iter().any(is_package))
    }
}

impl Name {
    fn of(product: &Value) -> Self {
        let identifiers = identifiers(product);
        let mut digests = Vec::new();
        for identifier in &identifiers {
            if let Some(found) =
                regex::regex!(r"(?i)sha256(?::|%3A)([0-9a-f]*)").captures(identifier)
            {
                digests.push(found[1].to_owned());
            }
        }
        if let Some(hash) = product["hashes"]["sha-256"].as_str() {
            digests.push(hash.trim_start_matches("sha256:").into());
        }
        if digests.is_empty() {
            Self::Identifiers(identifiers)
        } else {
            Self::Digests(digests)
        }
    }
}

/// A list that may be left out. Nothing if it is something else.
fn list(value: &Value) -> Option<&[Value]> {
    match value {
        Value::Null => Some(&[]),
        Value::Array(items) => Some(items),
        _ => None,
    }
}

fn subcomponents(parts: &[Value]) -> Option<Vec<String>> {
    if parts.is_empty() {
        return None;
    }
    Some(parts.iter().flat_map(identifiers).collect())
}

fn identifiers(component: &Value) -> Vec<String> {
    let places = [
        component,
        &component["@id"],
        &component["identifiers"]["purl"],
    ];
    places
        .into_iter()
        .filter_map(Value::as_str)
        .map(String::from)
        .collect()
}

/// Whether a package URL holds another. What it leaves out, such as the version, may be anything.
fn covers(general: &str, specific: &str) -> bool {
    let (Ok(general), Ok(specific)) = (
        general.parse::<PackageUrl<'_>>(),
        specific.parse::<PackageUrl<'_>>(),
    ) else {
        return false;
    };
    general.ty() == specific.ty()
        && general.namespace() == specific.namespace()
        && general.name() == specific.name()
        && general
            .version()
            .is_none_or(|version| specific.version() == Some(version))
        && general
            .qualifiers()
            .iter()
            .all(|(key, value)| specific.qualifiers().get(key) == Some(value))
}

/// Whether a name with no digest is that of the repository. The signer tied it to a digest by
/// attesting it.
fn is_repository(name: &str, repository: &Repository) -> bool {
    let Ok(url) = name.parse::<PackageUrl<'_>>() else {
        return name
            .parse::<Reference>()
            .is_ok_and(|image| image.repository() == repository);
    };
    let is_it = |text: &str| {
        text.parse::<Repository>()
            .is_ok_and(|named| named == *repository)
    };
    // Tools write `repository_url` both with the last segment of the name and without it.
    let is_there = |place: &str| is_it(place) || is_it(&format!("{place}/{}", url.name()));
    url.ty() == "oci"
        && repository.path().rsplit('/').next() == Some(url.name())
        && url
            .qualifiers()
            .get("repository_url")
            .is_none_or(|place| is_there(place))
}
