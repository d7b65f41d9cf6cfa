//! Puts a program's save in order before a try, and gives the command of that try: [`Prepared`].

use std::fs;
use std::io;
use std::path::Path;

use rt_control::Event;
use rt_policy::recipe::{CommandLine, Context, Fitted, Found, LastTry, Start, Stop, Wish};

use super::checks::WholeTest;
use super::files::{Globs, Listing, Stamp};
use super::generations::{self, Generation, State, Store};
use super::origin::Origin;
use super::{Place, appends};
use crate::{Error, stored};

/// A try that is ready to start.
pub(crate) struct Prepared {
    pub(crate) fitted: Fitted,
    pub(crate) command: CommandLine,
    pub(crate) resumes: bool,
    pub(crate) store: Store,
    pub(crate) state: State,
    /// The generation that it starts from.
    pub(crate) generation: Option<Generation>,
    /// Where its saves come from, if the recipe is the user's own.
    pub(crate) origin: Option<Origin>,
    /// What the user is to be told.
    pub(crate) events: Vec<Event>,
}

/// The files of a whole save.
pub(crate) fn globs(fitted: &Fitted) -> Globs {
    Globs::new(fitted, fitted.recipe.saves.iter().chain(&fitted.recipe.companions))
}

/// The variable stays set through all tries of a job, and is meant for the first.
fn wish(place: &Place) -> Result<Wish, Error> {
    let variable = |name| place.files().variable(name).unwrap_or_default();
    let restarts = variable("QOE_RESTART_COUNT").parse().unwrap_or(rt_host::slurm::restarts());
    let wish = match variable("QOE_RESUME").to_lowercase().as_str() {
        "" | "auto" => Wish::Auto,
        "never" => Wish::Never,
        "force" => Wish::Force,
        other => {
            return Err(Error::Invalid(format!(
                "QOE_RESUME is {other:?}\n  help: set it to auto, never or force"
            )));
        }
    };
    Ok(if restarts > 0 { Wish::Auto } else { wish })
}

/// A save among the recipe's own files is of this very command. Any other may serve a changed one, as it
/// would without qoe.
fn digest_of_input(fitted: &Fitted) -> Option<u64> {
    let content =
        generations::checksum(fitted.input().map(Path::new).filter(|it| it.is_file())?).ok()?;
    let is_ours = fitted.recipe.saves.iter().any(|pattern| pattern.starts_with("{dir}"));
    Some(stored::digest(&(content, is_ours.then(|| &fitted.command.words[fitted.program + 1..]))))
}

fn refuse_if_alive(state: &State) -> Result<(), Error> {
    match &state.process {
        Some((host, id, start))
            if *host == rt_control::host()
                && rt_host::start_time(*id) == Some(*start)
                && !rt_host::has_ended(*id) =>
        {
            Err(Error::Invalid(format!(
                "the program of the last try still runs, as process {id}\n  help: wait for it, or end it"
            )))
        }
        _ => Ok(()),
    }
}

/// A stop's file is empty. One with anything in it is not ours to remove.
pub(crate) fn remove_stop_file(fitted: &Fitted) -> Result<(), Error> {
    let Stop::File(template) = &fitted.recipe.stop else { return Ok(()) };
    let name = fitted.text(template).unwrap_or_default();
    match Stamp::of(&name) {
        None => Ok(()),
        Some(Stamp { len: 0, .. }) => {
            fs::remove_file(&name).map_err(Error::of(format!("remove {name:?}")))
        }
        Some(_) => Err(Error::Invalid(format!(
            "{name:?} exists, and would stop the program at once\n  help: remove it"
        ))),
    }
}

impl Prepared {
    /// # Errors
    /// [`Error::Invalid`], with nothing changed, if the save that is there must not be resumed or replaced.
    pub(crate) fn new(fitted: Fitted, place: &Place) -> Result<Self, Error> {
        let store = Store::of(&place.dir);
        let mut events =
            vec![Event::decided(None, &format!("it saves and resumes by {}", fitted.title()))];
        let state = match store.state() {
            Err(error) if !stored::is_of_another_version(&error) => {
                events.push(Event::warning(format!("{error}; the last try counts as killed")));
                State { last: LastTry::Abrupt, ..State::default() }
            }
            state => state?,
        };
        refuse_if_alive(&state)?;
        let origin = Origin::read(&fitted).unwrap_or_else(|error| {
            events.push(Event::warning(format!("{error}; a change of the command goes unnoticed")));
            None
        });
        let command = fitted.command.clone();
        let mut prepared = Self {
            fitted,
            command,
            resumes: false,
            store,
            state,
            generation: None,
            origin,
            events,
        };
        prepared.put_in_order(place)?;
        prepared.derive(place)?;
        prepared.renew_origin(place);
        Ok(prepared)
    }

    /// What there is, given the `saves` and `all` files of a save. It picks the generation to go with that.
    fn survey(&mut self, saves: &Listing, all: &Listing) -> io::Result<Found> {
        let Self { fitted, state, store, .. } = self;
        let is_of_other_input = match (state.input, digest_of_input(fitted)) {
            _ if fitted.resumes_by_itself() => false,
            (Some(then), now) => now.is_some_and(|now| now != then),
            // The save is from a run without qoe, or of another command.
            (None, _) => fitted
                .input()
                .and_then(Stamp::of)
                .is_some_and(|input| saves.values().all(|save| save.modified < input.modified)),
        };
        let newest = store.generations().next();
        let is_copied = newest.as_ref().is_some_and(|it| it.equals(all));
        let is_whole = match WholeTest::of(fitted) {
            _ if is_copied => Some(true),
            // Its content has changed though nothing has written it.
            _ if newest.as_ref().is_some_and(|it| it.listing() == *all) => Some(false),
            _ if all.is_empty() => None,
            Some(test) => Some(test.holds()?),
            None if *all == state.left => Some(true),
            None if fitted.recipe.whole.is_at_stop && state.last == LastTry::Abrupt => Some(false),
            None => None,
        };
        self.generation = match is_whole {
            Some(true) => newest.filter(|_| is_copied),
            _ => store.generations().find(|it| store.is_intact(it)),
        };
        Ok(Found {
            wish: Wish::Auto,
            last: state.last,
            has_saves: !saves.is_empty(),
            has_companions: all.len() > saves.len(),
            is_of_other_input,
            is_whole,
            has_generation: self.generation.is_some(),
        })
    }

    fn put_in_order(&mut self, place: &Place) -> Result<(), Error> {
        let failed = || Error::of::<io::Error>("look at the save");
        let saves = Globs::new(&self.fitted, &self.fitted.recipe.saves).list().map_err(failed())?;
        let all = globs(&self.fitted).list().map_err(failed())?;
        let mut found =
            Found { wish: wish(place)?, ..self.survey(&saves, &all).map_err(failed())? };
        // A generation is of that origin, whatever has become of the save.
        self.origin.take_if(|origin| !found.has_generation && origin.is_superseded(&saves));
        let origin = self.origin.as_ref().filter(|_| !all.is_empty());
        let difference = origin.and_then(|origin| origin.difference(&self.fitted, place));
        found.is_of_other_input |= difference.is_some();
        let name = saves.keys().chain(all.keys()).next().cloned().unwrap_or_default();
        let refuse = |cause: String| {
            Err(Error::Invalid(format!(
                "the save {name:?} {cause}\n  help: QOE_RESUME=never sets it aside and starts afresh; \
                 QOE_RESUME=force goes on from it"
            )))
        };
        let start = found.start();
        match start {
            Start::OtherInput => {
                let input = self.fitted.input().unwrap_or_default();
                let of_input = format!("was made before {input:?} or the command was changed");
                return refuse(difference.unwrap_or(of_input));
            }
            Start::Damaged => return refuse("is damaged, and no copy of it is kept".to_owned()),
            Start::Anew => {}
            Start::SetAside => {
                let mut free = (1..).map(|number| place.dir.join(format!("saves-old-{number}")));
                let aside = free.find(|path| !path.exists()).unwrap_or_default();
                generations::set_aside(&saves, &aside).map_err(Error::of("set the save aside"))?;
                let news = format!("{name:?} has moved to {aside:?}, and the job starts afresh");
                self.events.push(match found.wish {
                    Wish::Never => Event::decided(None, &news),
                    _ => Event::warning(format!("its only save is torn: {news}")),
                });
            }
            Start::FallBack => self.fall_back(&all, found.is_whole)?,
            Start::Resume if found.is_whole == Some(true) => self.keep_if_new(&all),
            Start::Resume => {
                self.generation = None;
                if found.last == LastTry::Abrupt {
                    let warning =
                        format!("{name:?} is not known to be whole, and no copy of it is kept");
                    self.events.push(Event::warning(warning));
                }
            }
        }
        self.resumes = matches!(start, Start::Resume | Start::FallBack);
        if self.resumes {
            let (generation, saved) =
                self.generation.as_ref().map(|it| (it.number, it.time)).unzip();
            self.events.push(Event::Resumed {
                generation: generation.unwrap_or(0),
                done: None,
                saved,
            });
            self.events.push(Event::decided(None, &format!("resuming from {name:?}")));
        } else {
            self.generation = None;
            self.store.retain(&[]);
            _ = fs::remove_dir_all(self.fitted.dir());
        }
        Ok(())
    }

    fn fall_back(&mut self, torn: &Listing, is_whole: Option<bool>) -> Result<(), Error> {
        let Some(generation) = &self.generation else { return Ok(()) };
        let aside = self.store.restore(generation, torn).map_err(Error::of("put a save back"))?;
        let how = if is_whole.is_some() { "is torn" } else { "is not known to be whole" };
        self.events.push(Event::warning(format!(
            "the last save {how}, so generation {} takes its place; it has moved to {aside:?}",
            generation.number
        )));
        Ok(())
    }

    /// The program is about to write over it.
    fn keep_if_new(&mut self, whole: &Listing) {
        if self.generation.is_none() {
            match self.store.keep(whole, || true) {
                Ok(generation) => self.generation = generation,
                Err(error) => self.events.push(Event::warning(error)),
            }
        }
    }

    fn renew_origin(&mut self, place: &Place) {
        let before = self.origin.take().filter(|_| self.resumes);
        let warnings = before.iter().flat_map(|before| before.warnings(&self.fitted, place));
        self.events.extend(warnings.map(Event::warning));
        self.origin = Origin::begin(&self.fitted, place, before);
        if let Some(Err(error)) = self.origin.as_ref().map(|origin| origin.store(&self.fitted)) {
            let warning = format!("{error}; a change of the command will go unnoticed");
            self.events.push(Event::warning(warning));
            self.origin = None;
        }
    }

    fn derive(&mut self, place: &Place) -> Result<(), Error> {
        let (fitted, files) = (&mut self.fitted, place.files());
        fitted.read_values(&files);
        let title = fitted.title();
        let (command, copy) = fitted.command_for(self.resumes, &files).map_err(|why| {
            Error::Invalid(format!(
                "{title} cannot make the command: {why}\n  help: mend the recipe"
            ))
        })?;
        self.command = command;
        fs::create_dir_all(fitted.dir()).map_err(Error::of(format!("make {:?}", fitted.dir())))?;
        if let Some((path, text)) = copy {
            fs::write(&path, text).map_err(Error::of(format!("write {path:?}")))?;
        }
        remove_stop_file(fitted)?;
        if self.resumes {
            appends::cut_back(fitted).map_err(Error::of("resume from the save"))?;
        }
        let (input, stop_s) = (digest_of_input(fitted), self.state.stop_s);
        self.state = State { last: LastTry::Abrupt, input, stop_s, ..State::default() };
        self.store.store(&self.state)
    }
}
