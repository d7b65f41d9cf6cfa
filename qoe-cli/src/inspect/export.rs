//! Writes the states and channels of a checkpoint as JSON, and their arrays as `.npy`.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use rt_checkpoint::inspect::{Image, Kind, Part};

use super::names::Names;
use super::npy;
use super::report::{Export, Exported};
use crate::failure::Failure;

/// Makes all of the files, or none. It never replaces one.
pub(super) fn export(run: &Path, generation: u64, dir: &Path) -> Result<Export, Failure> {
    let image = Image::open(run, generation).map_err(Failure::other)?;
    fs::create_dir_all(dir)
        .map_err(|error| Failure::other(format!("cannot create the folder {dir:?}: {error}")))?;
    let has_ranks = image.summary().ranks > 1;
    let mut target = Target { dir, names: Names::default(), files: Vec::new(), has_ranks };
    let written = target
        .write_all(&image)
        .and_then(|()| image.of_other_ranks(run).try_for_each(|other| target.write_all(&other?)));
    if let Err(error) = written {
        for exported in &target.files {
            // The error to report is the first one.
            let _ = fs::remove_file(dir.join(&exported.file));
        }
        return Err(Failure::other(error));
    }
    Ok(Export { generation, dir: dir.to_string_lossy().into_owned(), files: target.files })
}

struct Target<'a> {
    dir: &'a Path,
    names: Names,
    files: Vec<Exported>,
    has_ranks: bool,
}

impl Target<'_> {
    fn write_all(&mut self, image: &Image) -> Result<(), Box<dyn Error>> {
        let parts = image.summary().parts;
        // The part of a file holds just a position in it.
        parts
            .iter()
            .filter(|part| part.kind != Kind::File)
            .try_for_each(|part| self.write(image, part))
    }

    fn write(&mut self, image: &Image, part: &Part) -> Result<(), Box<dyn Error>> {
        let (_, mut json) = self.create(part, "", "json")?;
        image.write_json(part, &mut json, &mut |array| {
            let (name, mut file) = self.create(part, array.path, "npy")?;
            npy::write(&mut file, &array).map(|()| name)
        })?;
        Ok(writeln!(json)?)
    }

    fn create(&mut self, part: &Part, within: &str, extension: &str) -> io::Result<(String, File)> {
        let rank = if self.has_ranks { format!("rank{}.", part.rank) } else { String::new() };
        let name = self.names.next(&format!("{rank}{}.{within}", part.name), extension);
        let path = self.dir.join(&name);
        let file = File::create_new(&path).map_err(|error| {
            io::Error::other(match error.kind() {
                ErrorKind::AlreadyExists => {
                    format!("{path:?} exists, so nothing is exported\n  help: remove it, or name another folder")
                }
                _ => format!("cannot create {path:?}: {error}"),
            })
        })?;
        self.files.push(Exported { file: name.clone(), part: part.name.clone() });
        Ok((name, file))
    }
}
