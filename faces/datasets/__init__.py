"""Collections of photos: folders, lists, landmark files, RecordIO and aligned sets."""
