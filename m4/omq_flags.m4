# OMQ_TRY_FLAGS(VARIABLE, FLAGS): appends each flag that the compiler and linker accept.
AC_DEFUN([OMQ_TRY_FLAGS], [
for omq_flag in m4_normalize([$2]); do
  AS_VAR_PUSHDEF([omq_cache], [omq_cv_flag_$omq_flag])
  AC_CACHE_CHECK([whether $CC accepts $omq_flag], [omq_cache], [
    omq_saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -Werror $[]$1 $omq_flag"
    AC_LINK_IFELSE([AC_LANG_SOURCE([[#include <stdlib.h>
                                     int main(void) { return EXIT_SUCCESS; }]])],
                   [AS_VAR_SET([omq_cache], [yes])], [AS_VAR_SET([omq_cache], [no])])
    CFLAGS=$omq_saved_CFLAGS])
  AS_VAR_IF([omq_cache], [yes], [$1="$[]$1 $omq_flag"])
  AS_VAR_POPDEF([omq_cache])
done])
