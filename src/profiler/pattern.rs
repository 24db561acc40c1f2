//! Rewrites a suite's kernel filter so that rocprofv3 reads it as we do. rocprofv3 has other regex
//! engines: `std::regex` in ROCm 6.4, and a small one of its own in 7. With syntax that they do not
//! know, they select nothing or abort.

use regex_syntax::ast::{self, AssertionKind, Ast, ClassSet, ClassSetItem, GroupKind, LiteralKind};

use crate::suite::Pattern;

/// The same pattern in the syntax that all three engines share, or else the part that has none.
pub fn portable_pattern(pattern: &Pattern) -> Result<String, String> {
    let text = pattern.0.as_str();
    let mut tree = ast::parse::Parser::new().parse(text).map_err(|_| text.to_owned())?;
    simplify(&mut tree).map_err(|span| text[span.start.offset..span.end.offset].to_owned())?;
    Ok(tree.to_string())
}

fn simplify(tree: &mut Ast) -> Result<(), ast::Span> {
    let span = *tree.span();
    let require = |is_shared: bool| if is_shared { Ok(()) } else { Err(span) };
    match tree {
        Ast::Empty(_) | Ast::Dot(_) | Ast::ClassPerl(_) => Ok(()),
        Ast::Literal(literal) => require(is_plain(literal)),
        Ast::Assertion(edge) => {
            require(matches!(edge.kind, AssertionKind::StartLine | AssertionKind::EndLine))
        }
        Ast::ClassBracketed(class) => {
            require(matches!(&class.kind, ClassSet::Item(item) if is_plain_class(item)))
        }
        Ast::Flags(_) | Ast::ClassUnicode(_) => Err(span),
        Ast::Repetition(repetition) => simplify(&mut repetition.ast),
        Ast::Alternation(choices) => choices.asts.iter_mut().try_for_each(simplify),
        Ast::Concat(parts) => parts.asts.iter_mut().try_for_each(simplify),
        Ast::Group(group) => {
            require(group.flags().is_none_or(|flags| flags.items.is_empty()))?;
            // A filter captures nothing, so any group may as well be a plain one.
            group.kind = GroupKind::CaptureIndex(0);
            simplify(&mut group.ast)
        }
    }
}

fn is_plain(literal: &ast::Literal) -> bool {
    matches!(literal.kind, LiteralKind::Verbatim | LiteralKind::Meta | LiteralKind::Superfluous)
}

fn is_plain_class(item: &ClassSetItem) -> bool {
    match item {
        // The other engines take a first `]` for the end of the class.
        ClassSetItem::Literal(literal) => {
            is_plain(literal) && (literal.c != ']' || literal.kind != LiteralKind::Verbatim)
        }
        ClassSetItem::Range(range) => is_plain(&range.start) && is_plain(&range.end),
        ClassSetItem::Perl(_) => true,
        ClassSetItem::Union(all) => all.items.iter().all(is_plain_class),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_translated_and_the_rest_is_named() {
        let portable = |text: &str| portable_pattern(&text.parse().unwrap());
        assert_eq!(
            portable(r"^(?:Abs|(?<n>Neg))Functor\(\d+[a-z_]{2}"),
            Ok(r"^(Abs|(Neg))Functor\(\d+[a-z_]{2}".into())
        );
        for part in [r"\b", "(?i)", "(?i:a)", r"\pL", "[[:alpha:]]", r"\x41", r"\A", "[a&&b]"] {
            assert_eq!(portable(&format!("x{part}y")), Err(part.into()));
        }
    }
}
