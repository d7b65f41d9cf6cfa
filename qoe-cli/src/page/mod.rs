//! What the HTML pages of all commands are made of. They need no network and no script.

pub(crate) mod axis;
pub(crate) mod chart;
pub(crate) mod html;
