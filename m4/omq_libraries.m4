dnl OMQ_CHECK_CURL(VARIABLE, WORDS): fails unless that variable of libcurl.pc lists every word.
AC_DEFUN([OMQ_CHECK_CURL], [
  omq_listed=`$PKG_CONFIG --variable=$1 libcurl | tr -d '"'`
  for omq_word in $2; do
    AC_MSG_CHECKING([whether libcurl supports $omq_word])
    AS_CASE([" $omq_listed "], [*" $omq_word "*], [AC_MSG_RESULT([yes])], [
      AC_MSG_RESULT([no])
      AC_MSG_ERROR([this libcurl was built without $omq_word; install libcurl4-openssl-dev])])
  done
])

dnl OMQ_CHECK_INIH: fails unless inih takes its options at run time. Debian's does, by a patch.
AC_DEFUN([OMQ_CHECK_INIH], [
  omq_cflags=$CFLAGS omq_libs=$LIBS
  CFLAGS="$CFLAGS $DEPS_CFLAGS" LIBS="$DEPS_LIBS $LIBS"
  AC_MSG_CHECKING([whether inih has run-time options])
  AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <ini.h>]], [[
    ini_max_line = 8192;
    ini_allow_multiline = ini_allow_inline_comments = ini_stop_on_first_error = 0;
    return ini_parse_stream(0, 0, 0, 0);]])], [AC_MSG_RESULT([yes])], [
    AC_MSG_RESULT([no])
    AC_MSG_ERROR([this inih lacks run-time options such as ini_max_line; install libinih-dev from Debian or Ubuntu, or build inih from Debian's source package])])
  CFLAGS=$omq_cflags LIBS=$omq_libs
])
