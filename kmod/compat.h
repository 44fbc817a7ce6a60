/* SPDX-License-Identifier: GPL-2.0-only */
/* What differs among the kernels that the module builds for. Kbuild finds out what each has. */
#ifndef SCAP_KMOD_COMPAT_H
#define SCAP_KMOD_COMPAT_H

#include <linux/mm.h>
#include <linux/timer.h>

#if BITS_PER_LONG != 64
#error "streamcap needs a 64-bit kernel"
#endif

#ifndef HAVE_TIMER_DELETE_SYNC
#define timer_delete_sync del_timer_sync
#endif

#ifndef HAVE_VM_FLAGS_SET
#define vm_flags_set(vma, flags) ((vma)->vm_flags |= (flags))
#endif

#endif
