//! Fits sections of lines on one screen. It first folds the longest runs of like lines into one
//! each, and then cuts the end off the longest sections.

pub struct Section {
    pub title: &'static str,
    /// The most important first.
    pub groups: Vec<Group>,
}

/// Lines that belong together.
pub struct Group {
    pub lines: Vec<String>,
    /// What stands for them where there is no room. It is no longer than they are.
    pub folded: Vec<String>,
}

impl Group {
    pub fn line(line: String) -> Self {
        Self { lines: vec![line.clone()], folded: vec![line] }
    }

    fn saving(&self) -> usize {
        self.lines.len() - self.folded.len()
    }
}

/// At most `room` lines, if that leaves four for each section.
pub fn fit(mut sections: Vec<Section>, room: usize) -> Vec<String> {
    sections.retain(|section| !section.groups.is_empty());
    // Each section has a blank line and a title.
    let room = room.saturating_sub(2 * sections.len());
    let mut groups: Vec<_> = sections.iter_mut().flat_map(|it| &mut it.groups).collect();
    let mut length: usize = groups.iter().map(|group| group.lines.len()).sum();
    // Of two that save as much, the less important is folded first.
    groups.sort_by_key(|group| group.saving());
    for group in groups.into_iter().rev() {
        if length > room {
            length -= group.saving();
            group.lines = std::mem::take(&mut group.folded);
        }
    }

    let bodies: Vec<Vec<_>> = sections
        .iter()
        .map(|it| it.groups.iter().flat_map(|group| &group.lines).collect())
        .collect();
    let fits = |&most: &usize| bodies.iter().map(|it| it.len().min(most)).sum::<usize>() <= room;
    let most = (2..=room).rfind(fits).unwrap_or(2);
    let mut screen = Vec::new();
    for (section, body) in sections.iter().zip(bodies) {
        let shown = if body.len() > most { most - 1 } else { body.len() };
        screen.extend([String::new(), section.title.into()]);
        screen.extend(body[..shown].iter().map(|line| format!("  {line}")));
        if shown < body.len() {
            screen.push(format!("  and {} more lines", body.len() - shown));
        }
    }
    screen
}

#[cfg(test)]
mod tests {
    use super::*;

    fn section(sizes: &[usize]) -> Section {
        let group = |&size: &usize| Group {
            lines: vec!["line".into(); size],
            folded: vec![format!("{size} folded")],
        };
        Section { title: "title", groups: sizes.iter().map(group).collect() }
    }

    #[test]
    fn only_as_much_is_folded_and_cut_as_must_be() {
        let screen = |sections, room| fit(sections, room).join("|").replace("  ", "");
        assert_eq!(screen(vec![section(&[2]), section(&[])], 4), "|title|line|line");
        assert_eq!(screen(vec![section(&[2, 9])], 5), "|title|line|line|9 folded");
        assert_eq!(
            screen(vec![section(&[3; 9]), section(&[2])], 8),
            "|title|3 folded|3 folded|and 7 more lines||title|2 folded"
        );
    }
}
