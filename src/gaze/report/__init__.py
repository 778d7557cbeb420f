"""What people look at, and what other programs read: pictures, pages and exports."""
