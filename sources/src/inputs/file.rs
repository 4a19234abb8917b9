//! A file of input that has been found, and can be read whole or streamed.

use std::io::stdin;
use std::path::{Path, PathBuf};

use preclear_model::text;
use preclear_workloads::Object;
use preclear_workloads::live::read_dump;

use super::input::Input;
use crate::{Code, Coded, Finding, files};

pub struct InputFile {
    /// Absent for standard input.
    pub(super) path: Option<PathBuf>,
    /// Its path below the folder that was given, or else its file name.
    pub(super) relative: PathBuf,
}

impl InputFile {
    /// What messages call it.
    pub fn name(&self) -> String {
        let path = self.path.as_deref().unwrap_or(Path::new("<stdin>"));
        path.display().to_string()
    }

    pub(super) fn read(&self) -> Result<Input, Finding> {
        let bytes = match &self.path {
            Some(path) => files::read_bytes(path),
            None => files::read_capped(stdin(), 0),
        };
        let bytes = bytes.map_err(|cause| self.unreadable(&cause))?;
        let (source, encoding) = text::decode(self.name(), bytes).coded(Code::InvalidInput)?;
        Ok(Input {
            source,
            encoding,
            path: self.path.clone(),
            relative: self.relative.clone(),
        })
    }

    /// Hands over each object and gives their number. A cluster's dump may be of any size.
    pub fn stream(
        &self,
        mut each: impl FnMut(Object) -> Result<(), Finding>,
    ) -> Result<usize, Finding> {
        let name = self.name();
        let mut objects = 0;
        let counting = |object| {
            objects += 1;
            each(object)
        };
        tracing::debug!("streaming {name}");
        let streamed = match &self.path {
            Some(path) => {
                let file = files::open(path).map_err(|cause| self.unreadable(&cause))?;
                read_dump(&name, file, counting)
            }
            None => read_dump(&name, stdin().lock(), counting),
        };
        streamed.coded(Code::InvalidInput).map(|()| objects)
    }

    /// Whether it is what `>` leaves of a command that failed.
    pub fn is_blank(&self) -> bool {
        self.read_again()
            .is_some_and(|input| input.source.text().trim().is_empty())
    }

    /// As [`Input::unrendered`].
    pub fn unrendered(&self) -> Option<Finding> {
        self.relative
            .file_stem()
            .filter(|stem| *stem == "kustomization")?;
        self.read_again()?.unrendered()
    }

    /// A pipe cannot be read twice.
    fn read_again(&self) -> Option<Input> {
        self.path.as_ref().filter(|path| path.is_file())?;
        self.read().ok()
    }

    fn unreadable(&self, cause: &std::io::Error) -> Finding {
        files::io_error("read", Path::new(&self.name()), cause)
    }
}
