/* SPDX-License-Identifier: GPL-2.0-only */
/* A descriptor for each queue, so that its reader sleeps in a poll of its own. */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "kmod/instance.h"

struct handle {
	struct file *parent; /* held, which keeps the instance */
	struct scap_instance *instance;
	u32 queue;
};

static __poll_t handle_poll(struct file *file, poll_table *table)
{
	const struct handle *handle = file->private_data;

	return handle->instance->mode->poll(handle->instance, handle->queue, file, table);
}

static long handle_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	const struct handle *handle = file->private_data;
	struct scap_kmod_release release;

	if (request != SCAP_IOC_RELEASE || !handle->instance->mode->release)
		return -ENOTTY;
	if (copy_from_user(&release, (const void __user *)argument, sizeof(release)))
		return -EFAULT;
	return handle->instance->mode->release(handle->instance, handle->queue, &release);
}

static void free_handle(struct handle *handle)
{
	fput(handle->parent);
	kfree(handle);
}

static int handle_release(struct inode *inode, struct file *file)
{
	free_handle(file->private_data);
	return 0;
}

static const struct file_operations handle_operations = {
	.owner = THIS_MODULE,
	.poll = handle_poll,
	.unlocked_ioctl = handle_ioctl,
	.release = handle_release,
};

int scap_queue_open(struct scap_instance *instance, struct file *parent, unsigned long index)
{
	struct handle *handle;
	int fd;

	if (!scap_instance_is_set_up(instance) || index >= instance->setup.queues)
		return -EINVAL;
	handle = kmalloc(sizeof(*handle), GFP_KERNEL_ACCOUNT);
	if (!handle)
		return -ENOMEM;
	*handle = (struct handle){ get_file(parent), instance,
				   array_index_nospec(index, instance->setup.queues) };
	fd = anon_inode_getfd("[streamcap-queue]", &handle_operations, handle, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		free_handle(handle);
	return fd;
}
