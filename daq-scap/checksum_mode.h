/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/checksum_mode.h"
