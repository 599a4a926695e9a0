//! SQL as text: the columns that it names, and the parser's generic grammar with two operators bound as databases bind them.

use std::any::TypeId;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, AccessExpr, Expr, Ident, Statement, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword::{DISTINCT, FROM, IS, NOT};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

pub fn syntax(text: &str) -> Result<Expr, ParserError> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location()?;
    let mut parser = Parser::new(&Grammar).with_tokens_with_locations(tokens);
    let expression = parser.parse_expr()?;
    parser.expect_token(&Token::EOF).map(|_| expression)
}

pub fn tokens(text: &str) -> Result<Vec<Token>, ParserError> {
    Ok(Tokenizer::new(&GenericDialect, text).tokenize()?)
}

pub fn statements(tokens: Vec<Token>) -> Result<Vec<Statement>, ParserError> {
    Parser::new(&Grammar).with_tokens(tokens).parse_statements()
}

/// Calls `visit` on each name of a column.
pub fn visit_columns(expression: &mut Expr, mut visit: impl FnMut(&mut Ident)) {
    let member = |name: &Ident| Expr::Value(ast::Value::SingleQuotedString(name.value.clone()).into());
    // Members become subscripts first, so that no name of one is left to be taken for a column's.
    struct Members<F>(F);
    impl<F: Fn(&Ident) -> Expr> ast::VisitorMut for Members<F> {
        type Break = ();

        fn pre_visit_expr(&mut self, node: &mut Expr) -> ControlFlow<()> {
            let subscript = |name: &Ident| AccessExpr::Subscript(ast::Subscript::Index { index: self.0(name) });
            match node {
                Expr::CompoundIdentifier(names) => {
                    let root = Box::new(Expr::Identifier(names[0].clone()));
                    *node =
                        Expr::CompoundFieldAccess { root, access_chain: names[1..].iter().map(subscript).collect() };
                }
                Expr::CompoundFieldAccess { access_chain, .. } => {
                    for access in access_chain {
                        if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                            *access = subscript(name);
                        }
                    }
                }
                _ => {}
            }
            ControlFlow::Continue(())
        }
    }
    _ = ast::VisitMut::visit(expression, &mut Members(member));
    _ = visit_expressions_mut(expression, |node| {
        if let Expr::Identifier(name) = node {
            visit(name);
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The columns that `text` names; none if it cannot be parsed, which compiling it will report.
pub fn names_in(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    if let Ok(mut expression) = syntax(text) {
        visit_columns(&mut expression, |name| names.push(name.value.clone()));
    }
    names
}

#[derive(Debug)]
struct Grammar;

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        GenericDialect.is_identifier_part(letter)
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_select_wildcard_except(&self) -> bool {
        true
    }

    fn supports_select_wildcard_exclude(&self) -> bool {
        true
    }

    fn supports_select_wildcard_replace(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    /// Or `doc ->> 'kind' = 'sale'` would look for a member named `'kind' = 'sale'`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let is_arrow = matches!(parser.peek_token_ref().token, Token::Arrow | Token::LongArrow);
        is_arrow.then(|| Ok(self.prec_value(Precedence::DoubleColon)))
    }

    /// Or `a IS DISTINCT FROM b AND c` would compare `a` with `b AND c`.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        let comparison = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else {
            parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]).then_some(Expr::IsNotDistinctFrom)?
        };
        Some(parser.parse_subexpr(precedence).map(|right| comparison(left.clone().into(), right.into())))
    }
}
