/* SPDX-License-Identifier: GPL-2.0-only */
/* What differs among the kernels that the module builds for. */
#ifndef SCAP_KMOD_COMPAT_H
#define SCAP_KMOD_COMPAT_H

#include <linux/mm.h>
#include <linux/timer.h>
#include <linux/version.h>

#if BITS_PER_LONG != 64
#error "streamcap needs a 64-bit kernel"
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
#define timer_delete_sync del_timer_sync
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
#define vm_flags_set(vma, flags) ((vma)->vm_flags |= (flags))
#endif

#endif
