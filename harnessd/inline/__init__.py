"""Static analysis of Python, JavaScript, TypeScript, Ruby, Perl and SQL code that commands run."""
