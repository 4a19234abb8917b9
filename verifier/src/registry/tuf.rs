//! A TUF repository, reached with the proxies, authorities and limits that registries are.

use preclear_model::Finding;
use reqwest::{Method, Url};
use sigstore_tuf::Repository;
use sigstore_tuf::transport::FetchFuture;

use super::retry::{self, RequestError};
use super::transport::{Request, Transport};
use crate::Access;

pub(crate) struct TufRepository {
    url: Url,
    transport: Transport,
    retries: u32,
}

impl TufRepository {
    pub(crate) fn new(url: Url, access: &Access) -> Result<Self, Finding> {
        Ok(Self {
            url,
            transport: Transport::new(access)?,
            retries: access.retries,
        })
    }

    async fn get(&self, path: String, limit: u64) -> sigstore_tuf::Result<Option<Vec<u8>>> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{path}", self.url.path().trim_end_matches('/')));
        let request = Request {
            method: Method::GET,
            url,
            authorization: None,
            form: None,
            limit,
        };
        let mut retries = 0;
        loop {
            let error = match self.transport.exchange(&request).await {
                // Object stores answer 403 for a file that they lack.
                Ok(answer) if matches!(answer.status.as_u16(), 403 | 404) => return Ok(None),
                Ok(answer) if answer.status.is_success() => return Ok(Some(answer.body)),
                Ok(answer) => answer.error(),
                Err(error) => error,
            };
            let (why, pause) = match error {
                RequestError::Transient(why, wait) | RequestError::Throttled(why, wait) => {
                    (why, retry::pause(retries, wait))
                }
                RequestError::Absent(why)
                | RequestError::Fatal(why)
                | RequestError::Unsupported(why) => (why, None),
            };
            match pause {
                Some(pause) if retries < self.retries => tokio::time::sleep(pause).await,
                _ => return Err(sigstore_tuf::Error::transport(format!("{path}: {why}"))),
            }
            retries += 1;
        }
    }
}

impl Repository for TufRepository {
    fn fetch_metadata<'a>(&'a self, name: &'a str, max_length: u64) -> FetchFuture<'a> {
        Box::pin(self.get(name.into(), max_length))
    }

    fn fetch_target<'a>(&'a self, path: &'a str, max_length: u64) -> FetchFuture<'a> {
        Box::pin(self.get(format!("targets/{path}"), max_length))
    }
}
