/* SPDX-License-Identifier: GPL-2.0 */
/* What the models share. Documentation/model.md explains them. */

#define IF(condition)	if :: (condition) ->
#define ELSE		:: else ->
#define END		fi
#define FI		:: else -> skip fi

/* A search ignores printf, so with -DREPORT it says each thing once from C. */
#ifdef REPORT
#define SAY(text)	c_code { static int said; if (!said) puts(text); said = 1; }
#else
#define SAY(text)	printf(text); printf("\n")
#endif
#define QUOTE(words)	#words

/* One missing rule can break several properties, so -DONLY=<property> picks one. */
#ifdef ONLY
#define WATCHED(name)	(name == ONLY)
#else
#define WATCHED(name)	true
#endif

#define NEVER(name, bad) IF(WATCHED(name) && (bad)) SAY(QUOTE(violated name)); assert(false) FI

/* A state that the search must come to, or else the properties say little. */
#define REACH(name, here) IF(here) SAY(QUOTE(reached name)) FI
